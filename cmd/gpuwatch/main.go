// Command gpuwatch watches a shared GPU server, tells people when cards free
// up, and starts their queued commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/host/reader"
	"github.com/gpuwatch/gpuwatch/internal/host/runner"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

// self is this very program, even after an upgrade has replaced its file.
const self = "/proc/self/exe"

// The roles in which gpuwatch starts itself.
const (
	readerRole     = "__reader"
	supervisorRole = "__supervisor"
	peerRole       = "__peer"
)

var supervisorCommand = []string{self, supervisorRole}

func main() {
	code, message := outcome(run())
	if message != "" {
		fmt.Fprintln(os.Stderr, message)
	}
	os.Exit(code)
}

func run() error {
	if len(os.Args) == 2 {
		switch os.Args[1] {
		case readerRole:
			return reader.Serve(os.Stdin, os.Stdout, nvml.New())
		case supervisorRole:
			return runner.Supervise(supervisorCommand)
		case peerRole:
			return proc.Connect(os.Stdin)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return newRootCommand().ExecuteContext(ctx)
}
