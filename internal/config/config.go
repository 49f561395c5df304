// Package config turns a YAML file into checked values. It reports all of a
// file's mistakes at once, each with its place and the way out.
//
// The struct tags of the types below are the one description of the format:
// they drive both the decoder and the JSON Schema. See [field] for the tags.
package config

import (
	"cmp"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

// A Config is everything that a config file can say, with defaults filled in.
// Fields are decoded in this order, so each may refer to those above it.
type Config struct {
	// Path is absolute, or empty for the built-in config.
	Path string

	Host        string              `yaml:"host" doc:"This host's name in messages and in a fleet. Default: the hostname."`
	StateDir    string              `yaml:"state_dir" path:"true" doc:"The folder for the queue, job logs and history."`
	Sampler     Sampler             `yaml:"sampler" doc:"How the GPUs are read."`
	Store       Store               `yaml:"store" doc:"The Redis that watchers share. Leave it out for a single watcher."`
	History     History             `yaml:"history" doc:"How much is recorded."`
	Web         Web                 `yaml:"web" doc:"The dashboard and /metrics."`
	Queue       Queue               `yaml:"queue" doc:"Limits on requests for GPUs."`
	Compat      Compat              `yaml:"compat" doc:"Working beside older scripts."`
	EmailDomain string              `yaml:"email_domain" doc:"Mail for a user who is not listed goes to USER@ this domain."`
	Users       map[string]User     `yaml:"users" doc:"Where to reach each user, and their limits, by login name."`
	Groups      map[string]Group    `yaml:"groups" doc:"Limits that several users have in common, each under a name of your choice."`
	Notifiers   map[string]Notifier `yaml:"notifiers" doc:"Ways to send a message, each under a name of your choice."`
	// Rules ends with the built-in launch rule if no other launches.
	Rules []Rule `yaml:"rules" max:"5000" doc:"What to watch for, and what to do then."`

	findings     findings
	redisServers []RedisServer
	variables    map[string]bool
	secretFiles  []string
}

// Sampler says how the GPUs are read.
type Sampler struct {
	Interval time.Duration `yaml:"interval" default:"1s" min:"10ms" doc:"The time between samples."`
	Ignore   []string      `yaml:"ignore" doc:"Names of further programs that occupy no GPU and are never signalled, as a desktop's are."`
	// IdleMemory is in MiB.
	IdleMemory float64 `yaml:"idle_memory" default:"200MiB" min:"1MiB" doc:"A GPU is idle only while less than this is in use with no process."`
}

// Store names the Redis that watchers share.
type Store struct {
	Redis   string `yaml:"redis" secret:"password" doc:"A URL such as redis://127.0.0.1:6379/0."`
	KeyFile string `yaml:"key_file" path:"true" doc:"The key that a fleet's watchers share. Setting it joins the fleet."`
	Strict  bool   `yaml:"strict" doc:"Give out no GPU while Redis does not answer, or has just been emptied."`
}

// History bounds what is recorded.
type History struct {
	Every time.Duration `yaml:"every" default:"10s" min:"10ms" doc:"The time between recorded samples."`
	Keep  time.Duration `yaml:"keep" default:"90d" min:"1s" doc:"Older files are deleted."`
	// MaxSize is in MiB.
	MaxSize float64 `yaml:"max_size" default:"2GiB" min:"1KiB" doc:"Beyond this size the oldest files are deleted."`
}

// Web sets up the dashboard, which is off while Listen is empty.
type Web struct {
	Listen string   `yaml:"listen" doc:"HOST:PORT to serve on, or a port of 127.0.0.1. Off unless set."`
	Token  string   `yaml:"token" secret:"true" doc:"The password that visitors must give."`
	Hosts  []string `yaml:"hosts" doc:"Further names that the Host header may carry."`
}

// Queue limits requests for GPUs.
type Queue struct {
	MaxGPUsPerUser  int           `yaml:"max_gpus_per_user" doc:"The most GPUs that one user may hold. 0 is no limit."`
	MaxTime         time.Duration `yaml:"max_time" doc:"The longest that one job or lease may last. 0 is no limit."`
	DefaultTime     time.Duration `yaml:"default_time" doc:"The time limit of a job or a lease that asks for none. Default: max_time."`
	GPUOrder        []int         `yaml:"gpu_order" doc:"GPU indices in the order in which they are given out. Those left out come last."`
	KeepFree        int           `yaml:"keep_free" doc:"How many GPUs the queue leaves free."`
	MaxCPUJobs      int           `yaml:"max_cpu_jobs" doc:"The most jobs without a GPU that one user may run at once. Default: the number of cores, and at least 64."`
	BesideOutsiders bool          `yaml:"beside_outsiders" doc:"Whether a system watcher accepts --beside-outsiders."`
	UUIDs           bool          `yaml:"uuids" doc:"Put UUIDs, not indices, in CUDA_VISIBLE_DEVICES."`
	Keep            time.Duration `yaml:"keep" default:"30d" min:"1s" doc:"How long finished jobs and their logs are kept."`
	BookingMargin   time.Duration `yaml:"booking_margin" default:"12h" doc:"How long before a booking a job without --time no longer starts on its GPUs."`
	MaxBooking      int           `yaml:"max_booking" default:"200" doc:"The GPU-hours that a user other than root may have booked ahead. 0 lets only root book."`
	Grace           time.Duration `yaml:"grace" default:"10s" doc:"The time from TERM to KILL."`
}

// Compat turns on the guards for older scripts. A nil one is off.
type Compat struct {
	Pool   *Pool   `yaml:"pool" doc:"Share GPUs with the Redis pool of GPU.py."`
	Lazydl *Lazydl `yaml:"lazydl" doc:"Do the work of lazydl's Redis janitor."`
}

// Pool locates the keys of GPU.py.
type Pool struct {
	Prefix string `yaml:"prefix" default:"GPU" doc:"The start of each key. {host} stands for this host's name."`
	Redis  string `yaml:"redis" secret:"password" doc:"The server's URL. Default: store.redis."`
}

// Lazydl locates the keys of lazydl.
type Lazydl struct {
	Prefix string `yaml:"prefix" doc:"The start of each key. {host} stands for this host's name."`
	Redis  string `yaml:"redis" secret:"password" doc:"The server's URL. Default: store.redis."`
}

func (c *Config) check(d *decoder, s section) {
	if c.Host == "" {
		hostname, _ := os.Hostname() // a host without a name still has GPUs to watch
		c.Host = cmp.Or(hostname, "localhost")
	}
	c.EmailDomain = strings.TrimPrefix(c.EmailDomain, "@")
	if c.EmailDomain != "" && !isAddress("user@"+c.EmailDomain) {
		d.failf(s.at("email_domain"), "%q is not a domain; write one such as example.org", c.EmailDomain)
	}
	c.addBuiltInLaunch()
}

func (w *Web) check(d *decoder, s section) {
	if w.Listen == "" {
		return
	}
	address := w.Listen
	if !strings.Contains(address, ":") {
		address = "127.0.0.1:" + address
	}
	host, port, splitErr := net.SplitHostPort(address)
	if _, err := strconv.ParseUint(port, 10, 16); splitErr != nil || err != nil {
		d.failf(s.at("listen"), "%q is not HOST:PORT; write one such as 127.0.0.1:9477", w.Listen)
		return
	}
	w.Listen = address
	open := w.Token == "" && d.config.Unresolved("web") == nil
	if open && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		d.warnf(s.at("listen"), "anyone who can reach %s sees who runs what; set token, or listen on 127.0.0.1", address)
	}
}
