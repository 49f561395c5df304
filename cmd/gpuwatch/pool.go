package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/gpuwatch/gpuwatch/internal/compat/keyset"
	"github.com/gpuwatch/gpuwatch/internal/compat/pool"
	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/host/proc"
	"github.com/gpuwatch/gpuwatch/internal/redis/redisconn"
	"github.com/gpuwatch/gpuwatch/sampler/nvml"
)

// exitPool is the status with which GPU.py fails.
const exitPool = 255

type poolFlags struct {
	server, prefix, url string
	port, db            int

	manage              []int
	manageCount, gpu    int
	manageAll, force    bool
	gpuCount, get, log  bool
	managedCount, idle  bool
	managed, info       bool
	remove, purge, busy bool

	given func(flag string) bool
}

func newPoolCommand(a *app) *cobra.Command {
	var f poolFlags
	cmd := &cobra.Command{
		Use:   "pool",
		Short: "Take and return GPUs from a pool in Redis, as GPU.py does",
		Long: `Pool takes the flags of GPU.py, prints the same lines, and works beside unmodified
copies of it. It needs no watcher. You can shorten a flag to any unique prefix.

If you give several actions, only the first in the list below runs. With no action,
it checks that Redis answers. The exit status is 255 if Redis does not.`,
		Example: `  gpuwatch pool --redis-manage-all
  ID=$(gpuwatch pool --get)
  CUDA_VISIBLE_DEVICES=$ID python train.py
  gpuwatch pool --release $ID`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if strings.Contains(f.prefix, keyset.Placeholder) {
				cfg, err := a.loadConfig("host")
				if err != nil {
					return err
				}
				f.prefix = keyset.Expand(f.prefix, cfg.Host)
			}
			return f.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.SortFlags, f.given = false, flags.Changed
	flags.BoolVar(&f.gpuCount, "gpu-count", false, "print the number of GPUs in this host")
	flags.BoolVar(&f.managedCount, "managed-gpu-count", false, "print the number of GPUs in the pool")
	flags.BoolVar(&f.manageAll, "redis-manage-all", false, "set the pool up with every GPU")
	flags.IntSliceVar(&f.manage, "redis-manage", nil, "set the pool up with these `GPUS`, such as 0,2")
	flags.IntVar(&f.manageCount, "redis-manage-count", 0, "set the pool up with the last `N` GPUs")
	flags.BoolVar(&f.get, "get", false, "wait for a GPU, take it, and print its index")
	flags.IntVar(&f.gpu, "release", 0, "return this `GPU`")
	flags.BoolVar(&f.log, "log", false, "print the pool's events, oldest first")
	flags.BoolVar(&f.idle, "idle", false, "list the free GPUs")
	flags.BoolVar(&f.managed, "managed", false, "list the pool's GPUs")
	flags.BoolVar(&f.info, "info", false, "count the GPUs: in all, in the pool, and free")
	flags.BoolVar(&f.remove, "redis-delete", false, "delete the pool")
	flags.BoolVar(&f.purge, "redis-purge", false, "return the GPUs of processes that are gone")
	flags.BoolVar(&f.busy, "active", false, "list the taken GPUs and their holders")
	flags.BoolVar(&f.force, "force", false, "set the pool up again even if it exists, and forget who has taken its GPUs")
	flags.StringVar(&f.server, "redis-server", "localhost", "the `HOST` of Redis")
	flags.IntVar(&f.port, "redis-port", 6379, "its `PORT`")
	flags.IntVar(&f.db, "redis-db", 0, "the database's `NUMBER`")
	flags.StringVar(&f.url, "redis-url", "", "a Redis `URL` instead of the host, port and database, for a password, TLS or Sentinel")
	flags.StringVar(&f.prefix, "redis-prefix", pool.DefaultPrefix, "the `PREFIX` of the pool's keys, where {host} is this host's name")
	acceptPrefixes(cmd)
	return cmd
}

// acceptPrefixes lets a unique prefix stand for a flag, as Python's argparse does.
func acceptPrefixes(cmd *cobra.Command) {
	names := []string{"help"}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	meant := func(prefix string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	}
	cmd.Flags().SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if matches := meant(name); len(matches) == 1 {
			name = matches[0]
		}
		return pflag.NormalizedName(name)
	})
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		var unknown *pflag.NotExistError
		if errors.As(err, &unknown) && unknown.GetSpecifiedShortnames() == "" {
			if matches := meant(unknown.GetSpecifiedName()); len(matches) > 1 {
				return fmt.Errorf("--%s could be any of --%s", unknown.GetSpecifiedName(), strings.Join(matches, ", --"))
			}
		}
		return err
	})
}

func (f *poolFlags) run(ctx context.Context, out io.Writer) error {
	if f.gpuCount {
		total, err := poolTotal(ctx)
		if err == nil {
			fmt.Fprintln(out, total)
		}
		return err
	}
	if !f.given("redis-url") {
		f.url = fmt.Sprintf("redis://%s/%d", net.JoinHostPort(f.server, strconv.Itoa(f.port)), f.db)
	}
	p, err := pool.Open(f.url, f.prefix)
	if err != nil {
		return exitWith(exitUsage, err)
	}
	defer p.Close()
	if err := p.Ping(ctx); err != nil {
		fmt.Fprintln(out, "Can not connect to Redis server, try to start server first.")
		return exitWith(exitPool, fmt.Errorf("%s: %w", redisconn.Describe(f.url), err))
	}

	said, err := f.act(ctx, p, out)
	switch {
	case errors.As(err, new(*exitError)):
		return err
	case errors.Is(err, pool.ErrLeased):
		return exitWith(exitUnmet, err)
	case err != nil && ctx.Err() != nil:
		return exitWith(exitUnmet, errors.New("interrupted"))
	case err != nil:
		return exitWith(exitPool, err)
	case said != "":
		fmt.Fprintln(out, said)
	}
	return nil
}

// act runs the first action that was asked for, in the script's order.
func (f *poolFlags) act(ctx context.Context, p *pool.Pool, out io.Writer) (string, error) {
	switch {
	case f.managedCount:
		return p.ManagedCount(ctx)
	case f.manageAll, f.given("redis-manage"), f.given("redis-manage-count"):
		return f.setUp(ctx, p, out)
	case f.get, f.given("release"):
		caller, err := proc.Caller()
		if err != nil {
			return "", err
		}
		if !f.get {
			return p.Release(ctx, f.gpu, caller)
		}
		// With nobody to read the index, live on to give the GPU back.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
		return "", p.Get(ctx, caller, out)
	case f.log:
		return p.Log(ctx)
	case f.idle:
		return p.Idle(ctx)
	case f.managed:
		return p.Managed(ctx)
	case f.info:
		total, err := poolTotal(ctx)
		if err != nil {
			return "", err
		}
		return p.Info(ctx, total)
	case f.remove:
		return p.Delete(ctx)
	case f.purge:
		return p.Purge(ctx)
	case f.busy:
		return p.Active(ctx)
	}
	return "", nil
}

func (f *poolFlags) setUp(ctx context.Context, p *pool.Pool, out io.Writer) (string, error) {
	total, err := poolTotal(ctx)
	if err != nil {
		return "", err
	}
	last := func(n int) (indices []int) {
		for index := total - n; index < total; index++ {
			indices = append(indices, index)
		}
		return indices
	}
	switch {
	case f.manageAll:
		f.manage = last(total)
	case f.given("redis-manage"):
	case f.manageCount < 0:
		return "", exitWith(exitUsage, errors.New("--redis-manage-count cannot be negative"))
	case f.manageCount > total:
		fmt.Fprintf(out, "Can not manage more GPUs than available but you requested %d out of %d possible!\n", f.manageCount, total)
		return "", exitWith(exitPool, nil)
	default:
		f.manage = last(f.manageCount)
	}
	return p.Manage(ctx, f.manage, total, f.force)
}

func poolTotal(ctx context.Context) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, model.OpenTimeout)
	defer cancel()
	driver := nvml.New()
	defer driver.Close()
	snapshot, err := driver.Sample(ctx)
	if err != nil {
		return 0, exitWith(exitUnavailable, err)
	}
	return len(snapshot.GPUs), nil
}
