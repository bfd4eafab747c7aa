//go:build system

package sys

import (
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLayoutsMatchInstalledHeaders(t *testing.T) {
	generate := exec.CommandContext(t.Context(), "./layouts.sh")
	generate.Stderr = t.Output()
	generated, err := generate.Output()
	require.NoError(t, err)
	committed, err := os.ReadFile("zlayouts.go")
	require.NoError(t, err)

	installed, ours := measure(t, generated), measure(t, committed)
	if offset, newer := installed["portAttr.ActiveSpeedEx"]; newer {
		assert.EqualValues(t, offset, unsafe.Offsetof(PortAttr{}.ActiveSpeedEx))
		delete(ours, "portAttr")
	}
	require.Contains(t, ours, "sendWR.ImmData")
	for name, value := range ours {
		assert.Equal(t, installed[name], value, name)
	}
}

// measure returns each constant's value, each structure's size and each field's offset.
func measure(t *testing.T, source []byte) map[string]any {
	const opaque = "\ntype (Context struct{}; PD struct{}; CQ struct{}; SRQ struct{}; ID struct{})"
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "zlayouts.go", string(source)+opaque, 0)
	require.NoError(t, err)
	pkg, err := new(types.Config).Check("sys", files, []*ast.File{file}, nil)
	require.NoError(t, err)

	sizes, facts := types.SizesFor("gc", runtime.GOARCH), map[string]any{}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if constant, ok := object.(*types.Const); ok {
			facts[name] = constant.Val().ExactString()
			continue
		}
		structure := object.Type().Underlying().(*types.Struct)
		facts[name] = sizes.Sizeof(structure)
		fields := slices.Collect(structure.Fields())
		for i, offset := range sizes.Offsetsof(fields) {
			facts[name+"."+fields[i].Name()] = offset
		}
	}
	return facts
}

func TestInstalledLibrariesHaveEverySymbol(t *testing.T) {
	require.NoError(t, loadVerbs())
	require.NoError(t, loadCM())
	assert.Equal(t, "transport retry counter exceeded", StatusName(StatusRetryExceeded))
	assert.Equal(t, "RDMA_CM_EVENT_ESTABLISHED", CMEvent{Type: CMEstablished}.String())
}
