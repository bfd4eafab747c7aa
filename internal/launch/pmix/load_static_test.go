//go:build static

package pmix

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAStaticBuildSaysWhatToUse(t *testing.T) {
	_, err := Connect()
	assert.ErrorContains(t, err, "--mpi=pmi2")
}
