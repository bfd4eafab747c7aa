//go:build !race

package btl

func showOrderToRaceDetector() {}
