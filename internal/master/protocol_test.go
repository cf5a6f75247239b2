package master

import (
	"time"

	"strait/internal/gateway"
	"strait/internal/value"
)

// What minions and operators can observe of the packages that a master is made of.
const (
	signInAgain                 = "bad load"
	noRunners                   = "the master refused: peer_run does not allow this call"
	falseClaimTag               = "strait/trust/false_claim"
	mineACL, mineData           = "__saltmine_acl__", "__data__"
	heartbeatALPN, publishALPN  = "strait", "salt-publish"
	neighbourLane, newcomerLane = "/neighbours", "/newcomers"
	pillarIsBroken              = "its pillar fails to compile"
	envsAreUnknown              = "the answer depends on its pillarenv, which it has not yet shown; run saltutil.refresh_pillar on it"

	maxGrant       = 256 << 10
	maxChatter     = 16 << 10
	maxBacklog     = 4096
	maxNeighbours  = 4
	claimsAtOnce   = 64
	manyReconnects = 3
	linger         = 50 * time.Millisecond
	secretDelay    = time.Minute
)

var (
	nothing  = &value.Map{}
	commands = gateway.RefusedAnswers()
)
