package verbs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/verbs"
)

func TestDataRate(t *testing.T) {
	for _, test := range []struct {
		link  verbs.LinkLayer
		width verbs.WidthCode
		speed verbs.SpeedCode
		name  string
		want  float64
	}{
		{verbs.InfiniBand, 1, 1, "1X SDR", 2},
		{verbs.InfiniBand, 8, 2, "12X DDR", 48},
		{verbs.InfiniBand, 2, 4, "4X QDR", 32},
		{verbs.InfiniBand, 2, 8, "4X FDR10", 40},
		{verbs.InfiniBand, 2, 16, "4X FDR", 54.55},
		{verbs.InfiniBand, 2, 32, "4X EDR", 100},
		{verbs.InfiniBand, 16, 64, "2X HDR", 100},
		{verbs.InfiniBand, 4, 128, "8X NDR", 800},
		{verbs.InfiniBand, 2, 256, "4X XDR", 800},
		{verbs.Ethernet, 2, 4, "4X QDR", 40},
		{verbs.InfiniBand, 2, 0, "4X ", 0},
		{verbs.InfiniBand, 3, 32, " EDR", 0},
	} {
		port := verbs.Port{LinkLayer: test.link, Width: test.width, Speed: test.speed}
		assert.Equal(t, test.name, port.Width.Name()+" "+port.Speed.Name())
		assert.InDelta(t, test.want, port.DataRate(), 0.005, test.name)
	}
}
