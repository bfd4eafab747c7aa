package idle

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/internal/mem"
)

// canBias waits for the fence's registration, and reports whether locks will grant a bias.
func canBias(t *testing.T) bool {
	fence.isReady()
	fence.settle()
	works := !mem.Race && membarrier(registerPrivateExpedited)
	require.Equal(t, works, fence.isReady())
	return works
}

func onOneAndTwoProcessors(t *testing.T, test func(t *testing.T)) {
	for _, n := range []int{1, 2} {
		t.Run(fmt.Sprint("GOMAXPROCS=", n), func(t *testing.T) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(n))
			test(t)
		})
	}
}

// A room has plain variables that only its lock protects.
type room struct {
	lock     Lock
	inside   bool
	turns    int
	overlaps atomic.Int64
}

// visit takes one turn, and does something meanwhile.
func (r *room) visit(meanwhile func()) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.inside {
		r.overlaps.Add(1)
	}
	r.inside = true
	turns := r.turns
	meanwhile()
	r.turns = turns + 1
	r.inside = false
}

func TestLockExcludesWhileItsBiasComesAndGoes(t *testing.T) {
	biased := canBias(t)
	onOneAndTwoProcessors(t, func(t *testing.T) {
		var r room
		var rounds, grants, turns int
		for start := time.Now(); rounds < 20 || time.Since(start) < 400*time.Millisecond; rounds++ {
			for range biasAfter {
				r.visit(mem.Pause)
			}
			if r.lock.bias.Load() != nil {
				grants++
			}

			const intruders = 2
			var served atomic.Int32
			for range intruders {
				go func() {
					r.visit(runtime.Gosched)
					served.Add(1)
				}()
			}
			turns += biasAfter + intruders
			// In even rounds they find the favourite inside. In odd ones they race it to the door.
			for i := 1; served.Load() < intruders; i++ {
				if rounds%2 == 0 || i%biasAfter == 0 {
					r.visit(runtime.Gosched)
				} else {
					r.visit(mem.Pause)
				}
				turns++
			}
			require.Zero(t, r.overlaps.Load(), "turns that overlapped in round %d", rounds)
			require.Equal(t, turns, r.turns)
		}
		if biased {
			assert.Equal(t, rounds, grants)
		} else {
			assert.Zero(t, grants)
		}
	})
}

func TestShareServesWhoeverWantsTheLock(t *testing.T) {
	biased := canBias(t)
	onOneAndTwoProcessors(t, func(t *testing.T) {
		for _, streak := range []int{0, biasAfter} {
			var l Lock
			l.Lock()
			for range streak {
				l.Share()
			}
			require.Equal(t, biased && streak > 0, l.bias.Load() != nil)
			require.False(t, l.Wanted())

			var served bool
			var other sync.WaitGroup
			other.Go(func() {
				l.Lock()
				defer l.Unlock()
				served = true
			})
			require.Eventually(t, l.Wanted, time.Minute, time.Millisecond)
			require.False(t, served)
			for start := time.Now(); !served; l.Share() {
				require.Less(t, time.Since(start), time.Minute, "the other goroutine got no turn")
			}
			assert.False(t, l.Wanted())
			l.Unlock()
			other.Wait()
		}
	})
}
