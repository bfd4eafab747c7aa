package btl

import "github.com/gobtl/gobtl/btl/internal/wire"

// Unexpected payload has a budget, which a rank lends to its peers. A sender
// spends its loan on eager messages, and announces them when it has none left.
// Half of the budget is split evenly, so that any number of peers can start at
// once. The rest goes to those that turn out to need more.

// maxLoan is enough to keep a link streaming.
const maxLoan = 16 << 20

// firstLoan is what every rank may send to this one from the start.
func (e *engine) firstLoan() int { return min(e.settings.UnexpectedLimit/2/e.size, maxLoan) }

// repay records that bytes of the peer's loan are free again, and tells it now and then.
func (l *link) repay(bytes int) {
	if l.repaid += bytes; l.repaid > l.lent>>2 {
		l.lend(0)
	}
}

// lendMore answers the announcement of a message that could have been eager.
// The loan doubles, but never takes much of what is left for others.
func (l *link) lendMore() {
	e := l.engine
	if more := min(max(l.lent, footprint(l.maxPayload)), maxLoan-l.lent, e.pool/16); more >= messageOverhead {
		e.pool -= more
		l.lend(more)
	}
}

func (l *link) lend(more int) {
	l.lent += more
	l.say(&wire.Control{Kind: wire.Lend, Length: l.repaid + more})
	l.repaid = 0
}
