package jobtest

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
)

// ParseStats returns the lines that GOBTL_STATS=1 put into a job's output.
func ParseStats(t testing.TB, output string) (all []btl.Stats) {
	t.Helper()
	for line := range strings.Lines(output) {
		if strings.HasPrefix(line, `{"rank":`) {
			var s btl.Stats
			require.NoError(t, json.Unmarshal([]byte(line), &s), line)
			all = append(all, s)
		}
	}
	return all
}

// A transcript collects output while others read it.
type transcript struct {
	mu    sync.Mutex
	text  strings.Builder
	grown chan struct{} // closed and replaced by each write
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	close(t.grown)
	t.grown = make(chan struct{})
	return t.text.Write(p)
}

func (t *transcript) read() (text string, grown <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String(), t.grown
}
