// Command btl_barrier measures the time of a barrier.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.Barrier, os.Args[1:], os.Stdout, os.Stderr))
}
