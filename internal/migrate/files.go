package migrate

import (
	"context"
	"fmt"
	"time"
)

// fetchTimeout is how long an import waits for git remotes.
const fetchTimeout = 2 * time.Minute

// checkFiles blocks the import unless every root and git remote can be read. It returns false if it gave up
// on a fetch, which ends when the trial closes.
func (im *importer) checkFiles(ctx context.Context) (answered bool) {
	im.checkEnrolment()
	done := make(chan error, 1)
	go func() {
		_, err := im.trial.tenant().Files().Check()
		done <- err
	}()
	var err error
	select {
	case err = <-done:
		answered = true
	case <-time.After(fetchTimeout):
		err = fmt.Errorf("git remotes gave no answer in %v", fetchTimeout)
	case <-ctx.Done(): // the next step returns the cause
	}
	if err != nil {
		im.blockf("files", "not every source of files can be read, and minions get no files until each can: %s", maskText(err.Error()))
	}
	return answered
}

// checkEnrolment finds the lists of ids that master check would fail on. Salt takes a missing one for empty.
func (im *importer) checkEnrolment() {
	if err := im.trial.tenant().Config().CheckEnrolment(); err != nil {
		im.blockf("enrolment", "%s; create or correct it, or remove the option. Until then master check fails, and new keys may be refused",
			trialPlace.ReplaceAllString(err.Error(), ""))
	}
}
