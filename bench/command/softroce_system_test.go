//go:build system

package command

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSoftRoCEValidatesEverySize(t *testing.T) {
	for _, eagerRDMA := range []string{"0", "1"} {
		for _, line := range []string{"latency", "bw -W 2", "bibw -W 2"} {
			got := start(t, 0, line+" -c -m 0:4194304 -i 1 -x 1", "GOBTL_DEVICES=rxe0", "GOBTL_USE_EAGER_RDMA="+eagerRDMA)
			assert.Zero(t, got.status, got.stderr)
			assert.Equal(t, 24, strings.Count(got.stdout, " Pass"), got.stdout)
			assert.Contains(t, got.stdout, "# Device: rxe0")
			assert.Contains(t, got.stdout, "use_eager_rdma="+eagerRDMA)
		}
	}
}
