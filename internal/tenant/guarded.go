package tenant

import "strait/internal/pillar"

// Guarded returns a handle like h, in which guard stands between the master and the Python of each pillar and state top.
func (h *Handle) Guarded(guard func(minion string, answer pillar.Answer) pillar.Answer) *Handle {
	guarded := h.active.newHandle(h.Setup, h.Policy)
	guarded.pinned = h.pinned
	answerFor := guarded.Pillar.AnswerPython
	guarded.Pillar.AnswerPython = func(minion string, depth int) pillar.Answer { return guard(minion, answerFor(minion, depth)) }
	return guarded
}
