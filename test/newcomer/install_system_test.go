//go:build system

package newcomer

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shell runs a script in a folder, and returns its output.
func shell(t *testing.T, folder, script string) string {
	cmd := exec.CommandContext(t.Context(), "bash", "-euc", script)
	cmd.Dir = folder
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s\n%s", script, output)
	return string(output)
}

// mirror copies the checkout into a git repository that stands in for the public one.
func mirror(t *testing.T) string {
	folder := t.TempDir()
	shell(t, checkout, "git ls-files -z --cached --others --exclude-standard | tar -c --null --ignore-failed-read -T - | tar -x -C "+folder)
	shell(t, folder, "git init -q && git add -A && git -c user.name=test -c user.email=test@example.invalid commit -qm copy && git tag v0.1.0")

	// The copy must not stay in the module cache, where the next run would find it. Other modules come from there.
	t.Setenv("GOPROXY", "file://"+strings.TrimSpace(shell(t, checkout, "go mod download && go env GOMODCACHE"))+"/cache/download,"+strings.TrimSpace(shell(t, checkout, "go env GOPROXY")))
	t.Setenv("GOMODCACHE", t.TempDir())
	t.Setenv("GOFLAGS", "-modcacherw -trimpath")
	t.Setenv("GOPRIVATE", "github.com/gobtl/gobtl")
	t.Setenv("GIT_CONFIG_COUNT", "1")
	t.Setenv("GIT_CONFIG_KEY_0", "url.file://"+folder+".insteadOf")
	t.Setenv("GIT_CONFIG_VALUE_0", "https://github.com/gobtl/gobtl")
	return folder
}

func TestInstallAndFollowTheREADME(t *testing.T) {
	source, commands, path := mirror(t), blocks(t, "sh"), os.Getenv("PATH")
	require.Len(t, commands, 4)
	install, firstJob, measure := commands[0], commands[2], commands[3]

	for name, way := range map[string]string{
		"go install":   `export GOBIN=$PWD/bin; ` + install,
		"make install": `make -C ` + source + ` install PREFIX=$PWD`,
		"make dist":    `make -C ` + source + ` dist-` + runtime.GOARCH + ` && tar -x --strip-components 1 -f ` + source + `/dist/gobtl-v0.1.0-linux-` + runtime.GOARCH + `.tar.gz`,
	} {
		t.Run(name, func(t *testing.T) {
			prefix, work := t.TempDir(), t.TempDir()
			shell(t, prefix, way)
			t.Setenv("PATH", prefix+"/bin:"+path)
			assert.Contains(t, shell(t, work, "gobtl version"), "gobtl v0.1.0 ")

			require.NoError(t, os.WriteFile(work+"/main.go", []byte(blocks(t, "go")[0]), 0o600))
			assert.Contains(t, shell(t, work, firstJob), "rank 3 got 2, and the sum is 6")
			assert.Regexp(t, `use_eager_rdma +off +\S*site.ini \[Shared memory without rings\]`, shell(t, work, measure))
			assert.Contains(t, shell(t, work, "cat site.txt"), "use_eager_rdma=0")
			assert.Contains(t, shell(t, work, "cat latency.svg"), "<svg")
		})
	}

	t.Run("make run", func(t *testing.T) {
		output := shell(t, source, "make run")
		for _, title := range []string{"Latency Test", " Bandwidth Test", "Bi-Directional Bandwidth Test"} {
			assert.Contains(t, output, title)
		}
	})

	t.Run("static", func(t *testing.T) {
		prefix := t.TempDir()
		shell(t, source, "make install TAGS=static PREFIX="+prefix)
		program, err := elf.Open(filepath.Join(prefix, "bin", "btl_latency"))
		require.NoError(t, err)
		defer program.Close()
		assert.Nil(t, program.Section(".interp"), "it needs a dynamic loader")
		assert.Contains(t, shell(t, prefix, "bin/btl_latency -c -m 8:8"), "Pass")
	})
}
