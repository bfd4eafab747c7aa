package newcomer

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const checkout = "../.."

// blocks returns the README's code blocks in one language.
func blocks(t *testing.T, language string) (all []string) {
	readme, err := os.ReadFile(checkout + "/README.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllSubmatch(readme, -1) {
		all = append(all, string(match[1]))
	}
	return all
}

func TestTheProgramIsTheRingExample(t *testing.T) {
	example, err := os.ReadFile(checkout + "/examples/ring/main.go")
	require.NoError(t, err)
	assert.Equal(t, []string{string(example)}, blocks(t, "go"))
}
