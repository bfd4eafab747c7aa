package bench

// A pair is one rank's end of a point-to-point benchmark.
type pair struct {
	*Trial
	partner int
	out, in [][]byte // a window of messages each; nil for a direction not used
}

func newPair(t *Trial, sends, receives bool) (p *pair, err error) {
	p = &pair{Trial: t, partner: t.Group.Partner()}
	if sends {
		p.out, err = t.messages()
	}
	if receives && err == nil {
		p.in, err = t.messages()
	}
	return p, err
}

// loop completes l with the pair's validation. Only the initiator keeps time.
func (p *pair) loop(l Loop) Loop {
	if !p.Group.Initiates() {
		l.Messages = 0
	}
	l.Fill, l.Verify = p.fill, p.verify
	return l
}

func (p *pair) fill(iteration int) {
	for slot, message := range p.out {
		Pattern{p.Group.Comm.Rank(), iteration, slot}.Fill(message)
	}
}

func (p *pair) verify(iteration int) bool {
	for slot, message := range p.in {
		if !(Pattern{p.partner, iteration, slot}).Matches(message) {
			return false
		}
	}
	return true
}
