// Command btl_bcast measures the time of a broadcast.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.Bcast, os.Args[1:], os.Stdout, os.Stderr))
}
