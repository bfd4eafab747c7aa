package cluster

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/internal/jobtest"
)

func TestFourProcessesOnBothSidesOfEveryThreshold(t *testing.T) {
	for _, device := range []string{"shm", "tcp", "model:qlogic", "model:mlx5"} {
		t.Run(device, func(t *testing.T) { runThresholds(t, device) })
	}
}

func runThresholds(t *testing.T, device string) {
	for _, eagerRDMA := range []string{"0", "1"} {
		env := []string{"GOBTL_DEVICES=" + device, "GOBTL_USE_EAGER_RDMA=" + eagerRDMA, "GOBTL_STATS=1"}
		all := jobtest.Run(t, jobtest.Spec{Program: "thresholds", Ranks: 4, Env: env}).Stats()
		assert.Len(t, all, 4)
		for _, s := range all {
			assert.Equal(t, device, s.Device)
			assert.Equal(t, eagerRDMA == "1", s.Sent.EagerRDMA > 0, "%+v", s)
			assert.Equal(t, eagerRDMA == "0", s.Sent.SendRecv > 0, "%+v", s)
			assert.Positive(t, s.Sent.Rendezvous)
		}
	}
}
