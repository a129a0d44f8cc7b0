// Command picket sets up, inspects and operates a Picket cluster.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/picket-ha/picket/internal/cli"
	"github.com/picket-ha/picket/internal/lab/demo"
)

func main() {
	demo.Init()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := cli.Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}
