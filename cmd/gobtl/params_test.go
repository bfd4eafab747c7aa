package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/gobtl/gobtl/params"
)

// An outcome is what one command line did.
type outcome struct {
	status         int
	stdout, stderr string
}

func invoke(stdin string, args ...string) outcome {
	var stdout, stderr strings.Builder
	status := execute(args, strings.NewReader(stdin), &stdout, &stderr)
	return outcome{status, stdout.String(), stderr.String()}
}

// decoded is the JSON that a successful command printed.
func decoded[T any](t *testing.T, o outcome) (value T) {
	t.Helper()
	require.Zero(t, o.status, o.stderr)
	require.NoError(t, json.Unmarshal([]byte(o.stdout), &value))
	return value
}

// useSiteFile makes text the only source of settings besides the built-in ones.
func useSiteFile(t *testing.T, text string) (path string) {
	t.Helper()
	for _, key := range params.Keys() {
		t.Setenv(key.Variable(), "")
	}
	dir := t.TempDir()
	path = filepath.Join(dir, "site.ini")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
	t.Setenv("XDG_CONFIG_HOME", dir)
	t.Setenv(params.FilesVariable, path)
	return path
}

func TestEveryCommandHasAnExample(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		assert.Contains(t, cmd.Example, "gobtl", cmd.CommandPath())
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
	assert.Contains(t, invoke("", "completion", "bash").stdout, "__start_gobtl")
	assert.Contains(t, invoke("", "version").stdout, "gobtl ")
}

func TestParamsShow(t *testing.T) {
	path := useSiteFile(t, "[QLogic]\nvendor_id = 0x1175\nvendor_part_id = 29216\nmtu = 2K\n[RoCE]\nvendor_id = *\nlink_layer = Ethernet\ntraffic_class = 106\n")
	shown := decoded[map[string]any](t, invoke("", "params", "show", "0x1175", "29216", "--json"))
	assert.Subset(t, shown, map[string]any{"vendor_id": 4469.0, "vendor_part_id": 29216.0, "matched": true})
	assert.Subset(t, shown["settings"], map[string]any{
		"mtu":           map[string]any{"value": 2048.0, "from": path + " [QLogic]"},
		"traffic_class": map[string]any{"value": 0.0, "from": "default"},
	})

	text := invoke("", "params", "show", "0x1175", "29216", "--link-layer", "ethernet").stdout
	assert.Regexp(t, `traffic_class +106 +\S+ \[RoCE\]`, text)
	assert.Regexp(t, `(?s)Files read\s+built-in.*site.ini\n$`, text)
	assert.Contains(t, invoke("", "params", "show", "shm").stdout, "[Shared memory]")

	stranger := invoke("", "params", "show", "0xabcd", "1", "--json")
	assert.Equal(t, false, decoded[map[string]any](t, stranger)["matched"])
	assert.Contains(t, stranger.stderr, "vendor_id = 0xabcd\nvendor_part_id = 1\n")
}

func TestParamsCheck(t *testing.T) {
	path := useSiteFile(t, "[default]\nmax_sgee = 2\n")
	o := invoke("", "params", "check", path)
	assert.Equal(t, outcome{stdout: "warning: " + path + `:2: [default] unknown key "max_sgee" is ignored; did you mean max_sge?` +
		"\nok (errors: 0, warnings: 1, notes: 0)\n"}, o)
	assert.Equal(t, 1, invoke("", "params", "check", "--strict", path).status)
	assert.Equal(t, 2, decoded[[]params.Problem](t, invoke("", "params", "check", "--json", path))[0].Line)

	o = invoke("", "params", "check", useSiteFile(t, "[x]\nmtu = 3000\n"))
	assert.Equal(t, 1, o.status)
	assert.Equal(t, "gobtl: the check failed (errors: 2, warnings: 0, notes: 0)\n", o.stderr)
}

func TestParamsDumpIsAValidSiteFile(t *testing.T) {
	path := useSiteFile(t, invoke("", "params", "dump").stdout)
	assert.Zero(t, invoke("", "params", "check", "--strict", path).status)
	assert.Contains(t, invoke("", "params", "show", "0x02c9", "4129").stdout, path+" [NVIDIA ConnectX-7]")
}

func TestParamsKeys(t *testing.T) {
	text := invoke("", "params", "keys").stdout
	for _, key := range append(params.Conditions(), params.Keys()...) {
		assert.Contains(t, text, "\n"+key.Name)
	}
	assert.Equal(t, "mtu", decoded[[]params.Key](t, invoke("", "params", "keys", "--json"))[0].Name)
}

func TestBadCommandLines(t *testing.T) {
	useSiteFile(t, "")
	for line, want := range map[string]string{
		"parms":                           "params",
		"params shwo":                     `unknown command "shwo"`,
		"params check":                    "name the files",
		"params show":                     "give a vendor id and a part id",
		"params show 02c9 4115":           "write 0x02c9",
		"params show 1 x":                 "part id",
		"params show 1 1 --link-layer x":  "InfiniBand or Ethernet",
		"params show shm --device x":      "not with a device",
		"params show nosuch0":             "name one of shm",
		"info --jsno":                     "see gobtl info --help",
		"info file.txt":                   "--devinfo",
		"info --devinfo=":                 "needs a file",
		"info --devinfo no-such-file.txt": "no-such-file.txt",
		"info --devinfo -":                "standard input: no adapter",
	} {
		o := invoke("", strings.Fields(line)...)
		assert.Equal(t, 1, o.status, line)
		assert.Empty(t, o.stdout, line)
		assert.True(t, strings.HasPrefix(o.stderr, "gobtl: "), o.stderr)
		assert.Contains(t, o.stderr, want, line)
	}
}
