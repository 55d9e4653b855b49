// Package faults runs clients in separate processes against real servers, harms
// both and the links between them, and has porcupine judge the history.
//
// By default each fault happens once on each kind of server. For a long run:
//
//	go test ./integration/faults -run TestLocksHoldUnderFaults -v -timeout 0 -faults.duration 10m
package faults
