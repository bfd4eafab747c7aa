package params

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the tables in the manual")

func TestManualIsCurrent(t *testing.T) {
	const path = "../docs/settings.md"
	saved, err := os.ReadFile(path)
	require.NoError(t, err)

	const settingsHead = "| Key | Default | Values | Meaning |\n|---|---|---|---|\n"
	tables := map[string]string{
		"conditions":      "| Key | Values | Meaning |\n|---|---|---|\n",
		"device settings": settingsHead,
		"job settings":    settingsHead,
	}
	escape := strings.NewReplacer("*", `\*`).Replace
	for _, key := range Conditions() {
		tables["conditions"] += fmt.Sprintf("| `%s` | %s | %s |\n", key.Name, escape(key.Valid), escape(key.Help))
	}
	for _, key := range Keys() {
		name := map[bool]string{false: "device settings", true: "job settings"}[key.JobWide]
		tables[name] += fmt.Sprintf("| `%s` | `%s` | %s | %s |\n", key.Name, key.Default, escape(key.Valid), escape(key.Help))
	}

	current := string(saved)
	for name, rows := range tables {
		begin, end := "<!-- begin "+name+" -->\n", "<!-- end "+name+" -->"
		before, rest, hasBegin := strings.Cut(current, begin)
		_, after, hasEnd := strings.Cut(rest, end)
		require.True(t, hasBegin && hasEnd, "%s has lost the marks around its table of %s", path, name)
		current = before + begin + "\n" + rows + "\n" + end + after
	}
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(current), 0o644))
		return
	}
	require.Equal(t, current, string(saved), "docs/settings.md is stale; run: go test ./params -run Manual -update")
}
