// Command btl_multi_lat measures the latency of many pairs of ranks.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.MultiLatency, os.Args[1:], os.Stdout, os.Stderr))
}
