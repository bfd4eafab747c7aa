// Command btl_alltoall measures the time of an exchange between all ranks.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.Alltoall, os.Args[1:], os.Stdout, os.Stderr))
}
