package shm

import (
	"testing"

	"github.com/gobtl/gobtl/verbs"
	"github.com/gobtl/gobtl/verbs/verbstest"
)

func TestConformance(t *testing.T) {
	verbstest.Run(t, func(t *testing.T) (a, b verbs.Device) {
		return openDevice(t, singleCopy), openDevice(t, singleCopy)
	})
}
