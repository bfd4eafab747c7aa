// Command btl_bw measures the bandwidth from one rank to another.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.Bandwidth, os.Args[1:], os.Stdout, os.Stderr))
}
