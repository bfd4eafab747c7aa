package mem_test

import (
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/internal/mem"
)

func TestGoroutineIsSteadyAndUnlikeAnyOther(t *testing.T) {
	numbers := make([]uintptr, 100)
	var started, all sync.WaitGroup
	started.Add(len(numbers))
	for i := range numbers {
		all.Go(func() {
			numbers[i] = mem.Goroutine()
			started.Done()
			started.Wait() // the number of a goroutine that has ended may be reused
			runtime.Gosched()
			assert.Equal(t, numbers[i], mem.Goroutine())
		})
	}
	all.Wait()
	seen := map[uintptr]bool{mem.Goroutine(): true}
	for _, number := range numbers {
		assert.NotContains(t, seen, number)
		seen[number] = true
	}
}
