package main

import (
	"context"
	"runtime"
	"slices"
	"sync"
	"time"
)

const peakMemory metric = "peak MB"

// liveBytes returns the size of the live heap and the stacks.
func liveBytes() float64 {
	runtime.GC()
	return bytesInUse()
}

// bytesInUse is kept out of line, or its large frame would be on the stack of every caller's goroutine.
//
//go:noinline
func bytesInUse() float64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

// withPeakMemory adds a column for the most that each round adds to the heap and the stacks, garbage included.
func withPeakMemory(all []workload) []workload {
	for i := range all {
		w := &all[i]
		w.columns = slices.Insert(w.columns, len(w.columns)-1, peakMemory)
		for j, r := range w.rows {
			w.rows[j].round = func(ctx context.Context, s *scene, lib library) (sample, error) {
				before, peak := liveBytes(), 0.0
				watching, cancel := context.WithCancel(ctx)
				var watcher sync.WaitGroup
				watcher.Go(func() {
					for watching.Err() == nil {
						sleep(watching, 250*time.Millisecond) // each look stops the world
						peak = max(peak, bytesInUse()-before)
					}
				})
				got, err := r.round(ctx, s, lib)
				cancel()
				if watcher.Wait(); err == nil {
					got.figures[peakMemory] = peak / 1e6
				}
				return got, err
			}
		}
	}
	return all
}
