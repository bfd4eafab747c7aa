// Package gobtl holds the built-in device database. Programs import
// [github.com/gobtl/gobtl/btl] to send messages.
package gobtl

import _ "embed"

// DeviceParams is the text of device-params.ini.
//
//go:embed device-params.ini
var DeviceParams string
