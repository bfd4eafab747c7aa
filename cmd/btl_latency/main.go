// Command btl_latency measures the latency between two ranks.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.Latency, os.Args[1:], os.Stdout, os.Stderr))
}
