// Command btl_mbw_mr measures the bandwidth and message rate of many pairs of ranks.
package main

import (
	"os"

	"github.com/gobtl/gobtl/bench"
	"github.com/gobtl/gobtl/bench/command"
)

func main() {
	os.Exit(command.Run(bench.MultiBandwidth, os.Args[1:], os.Stdout, os.Stderr))
}
