package main

import (
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyAThirdSeparateInterruptQuits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said strings.Builder
		a, interrupts, exited := &app{streams: streams{err: &said}}, make(chan os.Signal), make(chan int, 1)
		a.undoHint.Store(new("Run --restore."))
		go a.quitOnThirdInterrupt(interrupts, func(code int) { exited <- code })
		for i, c := range []struct {
			after time.Duration
			lines int
		}{{0, 0}, {50 * time.Millisecond, 0}, {2 * time.Second, 1}, {0, 1}, {2 * time.Second, 2}} {
			time.Sleep(c.after)
			interrupts <- os.Interrupt
			if synctest.Wait(); strings.Count(said.String(), "\n") != c.lines || len(exited) != c.lines/2 {
				t.Fatalf("after signal %d it has said %q, want %d lines", i+1, said.String(), c.lines)
			}
		}
		if code := <-exited; code != 3 || !strings.Contains(said.String(), "--restore") {
			t.Errorf("it exits %d after %q, want 3 and how to undo", code, said.String())
		}
	})
}
