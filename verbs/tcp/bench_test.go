package tcp

import (
	"fmt"
	"sync"
	"testing"

	"github.com/gobtl/gobtl/verbs"
)

const (
	window     = 64
	eagerLimit = 64 << 10
)

// A player sends as the engine does: inline up to the eager limit, and above it
// a write and a notice.
type player struct {
	end
	message []verbs.Work
	reply   []verbs.Work
	inbox   []verbs.Receive
	out     [32]verbs.Completion
	arrived int
}

func newPlayer(e, peer end, size int) *player {
	p := &player{end: e, reply: []verbs.Work{inline(make([]byte, 16))}}
	p.message = []verbs.Work{inline(make([]byte, size), make([]byte, 16))}
	if size > eagerLimit {
		p.message = append([]verbs.Work{{Op: verbs.OpWrite, Local: gather(noise(1, size)), Remote: peer.target(make([]byte, size)).Start}}, p.reply...)
	}
	p.inbox = []verbs.Receive{{Buffer: gather(make([]byte, eagerLimit+16))[0]}}
	for range 2 * window {
		_ = p.PostRecv(p.inbox) // within the depth
	}
	return p
}

func (p *player) send(batch []verbs.Work, times int) {
	for range times {
		if err := p.Post(batch); err != nil {
			p.t.Error(err)
		}
	}
}

func (p *player) await(n int) {
	for p.arrived < n {
		for range p.dev.Poll(p.out[:]) {
			_ = p.PostRecv(p.inbox) // replaces the one taken
			p.arrived++
		}
	}
	p.arrived -= n
}

// play runs both ends at once, and needs two idle cores.
func play(b *testing.B, messages int, first, second func(*player)) {
	for _, size := range []int{8, 256, 4 << 10, 64 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			x, y := pair(b)
			p, q := newPlayer(x, y, size), newPlayer(y, x, size)
			b.SetBytes(int64(messages * size))
			b.ResetTimer()
			var peer sync.WaitGroup
			peer.Go(func() {
				for range b.N {
					second(q)
				}
			})
			for range b.N {
				first(p)
			}
			peer.Wait()
		})
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	play(b, 2, func(p *player) { p.send(p.message, 1); p.await(1) }, func(p *player) { p.await(1); p.send(p.message, 1) })
}

func BenchmarkStream(b *testing.B) {
	play(b, window, func(p *player) { p.send(p.message, window); p.await(1) }, func(p *player) { p.await(window); p.send(p.reply, 1) })
}

func BenchmarkBothWays(b *testing.B) {
	both := func(p *player) { p.send(p.message, window); p.await(window) }
	play(b, 2*window, both, both)
}
