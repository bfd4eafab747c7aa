//go:build !static

package pmix

import (
	"fmt"

	"github.com/ebitengine/purego"
)

func load() (*library, error) {
	// The library's plug-ins look its symbols up globally.
	handle, err := purego.Dlopen("libpmix.so.2", purego.RTLD_NOW|purego.RTLD_GLOBAL)
	if err != nil {
		return nil, fmt.Errorf("%w (add the launcher's PMIx library to LD_LIBRARY_PATH, or use srun --mpi=pmi2 or MPICH's mpiexec)", err)
	}
	lib := &library{}
	for _, f := range []struct {
		name     string
		function any
	}{
		{"PMIx_Init", &lib.init},
		{"PMIx_Put", &lib.put},
		{"PMIx_Commit", &lib.commit},
		{"PMIx_Fence", &lib.fence},
		{"PMIx_Get", &lib.get},
		{"PMIx_Finalize", &lib.finalize},
		{"PMIx_Error_string", &lib.errorString},
		{"free", &lib.freeValue}, // PMIx_Value_free is missing before 4.2.3
		{"free", &lib.freeBytes},
	} {
		address, err := purego.Dlsym(handle, f.name)
		if err != nil {
			return nil, err
		}
		purego.RegisterFunc(f.function, address)
	}
	return lib, nil
}
