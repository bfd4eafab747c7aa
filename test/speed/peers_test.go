package speed

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime/debug"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/btl"
	"github.com/gobtl/gobtl/internal/jobtest"
)

func TestMain(m *testing.M) { jobtest.Main(m, map[string]jobtest.Program{"star": star}) }

// BenchmarkPeerCost measures what each connected peer adds to a rank.
func BenchmarkPeerCost(b *testing.B) {
	for _, device := range []string{"shm", "tcp"} {
		b.Run(device, func(b *testing.B) {
			var figures []string
			for b.Loop() {
				job := jobtest.Run(b, jobtest.Spec{Program: "star", Ranks: 64, Env: []string{"GOBTL_DEVICES=" + device}})
				figures = job.Await(`^cost (\S+) (\S+) (\S+) (\S+)$`)[1:]
			}
			for i, unit := range []string{"KiB/rank", "KiB/quiet-peer", "KiB/busy-peer", "descriptors/peer"} {
				figure, err := strconv.ParseFloat(figures[i], 64)
				require.NoError(b, err)
				b.ReportMetric(figure, unit)
			}
		})
	}
}

// star has every rank send rank 0 one message, and then enough to use every buffer that it has there.
func star(ctx context.Context, c *btl.Comm) error {
	var kib, descriptors [3]float64
	buf := make([]byte, 2000)
	for stage, messages := range []int{0, 1, 1000} {
		for peer := 1; peer < c.Size() && messages > 0; peer++ {
			var err error
			if c.Rank() == 0 {
				err = c.Send(ctx, peer, 0, buf[:0])
			} else if c.Rank() == peer {
				_, err = c.Recv(ctx, btl.AnySource, 0, buf) // which, unlike a named one, does not connect
			}
			for i := 0; i < messages && err == nil; i++ {
				if c.Rank() == 0 {
					_, err = c.Recv(ctx, peer, 0, buf)
				} else if c.Rank() == peer {
					err = c.Send(ctx, 0, 0, buf)
				}
			}
			if err != nil {
				return err
			}
		}
		if c.Rank() == 0 {
			var err error
			if kib[stage], descriptors[stage], err = usage(); err != nil {
				return err
			}
		}
	}
	if peers := float64(c.Size() - 1); c.Rank() == 0 {
		fmt.Println("cost", kib[0], (kib[1]-kib[0])/peers, (kib[2]-kib[0])/peers, (descriptors[2]-descriptors[0])/peers)
	}
	return nil
}

// usage returns this process's resident KiB and open descriptors.
func usage() (kib, descriptors float64, err error) {
	debug.FreeOSMemory()
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return 0, 0, err
	}
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return 0, 0, err
	}
	kib, err = strconv.ParseFloat(string(regexp.MustCompile(`VmRSS:\s+(\d+)`).FindSubmatch(status)[1]), 64)
	return kib, float64(len(open)), err
}
