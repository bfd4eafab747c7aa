// Command btl_allreduce measures the time of a sum over all ranks.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.Allreduce, os.Args[1:], os.Stdout, os.Stderr))
}
