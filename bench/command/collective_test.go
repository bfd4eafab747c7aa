package command

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/gobtl/gobtl/bench/report"
)

func TestCollectivesChooseTheirSizes(t *testing.T) {
	for line, want := range map[string][]int{
		"allreduce -n 3 -m 16 -c -T mpi_float": {4, 8, 16},
		"allreduce -m 0:8":                     {0, 4, 8},
		"bcast -m 2 -c -f":                     {1, 2},
		"alltoall -n 3 -m 512:512 -c":          {512},
		"barrier -n 3":                         {0},
	} {
		var sizes []int
		for _, row := range start(t, 0, line+" -i 3 -x 1").report(t).Rows {
			sizes = append(sizes, row.Size)
			assert.NotEqual(t, report.Fail, row.Validation, line)
		}
		assert.Equal(t, want, sizes, line)
	}
}

func TestCollectivesRefuseFlagsThatDoNotApply(t *testing.T) {
	for line, want := range map[string]string{
		"allreduce -m 6:64":     "multiple of 4",
		"allreduce -m 2":        "multiple of 4",
		"allreduce -T mpi_char": "only mpi_float",
		"barrier -m 8":          "unknown shorthand flag",
	} {
		result := start(t, 0, line)
		assert.Equal(t, misused, result.status, line)
		assert.Contains(t, result.stderr, want, line)
	}
}
