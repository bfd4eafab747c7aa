//go:build static

package pmix

import "errors"

func load() (*library, error) {
	return nil, errors.New("a program built with -tags static cannot load libpmix: build it without the tag, or start it with srun --mpi=pmi2, MPICH's mpiexec or gobtl run")
}
