//go:build !race

package tcp

func showOrderToRaceDetector() {}
