package web

import (
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/gpuwatch/gpuwatch/internal/core/model"
	"github.com/gpuwatch/gpuwatch/internal/text"
	"github.com/gpuwatch/gpuwatch/rules"
	"github.com/gpuwatch/gpuwatch/sampler"
)

// What a snapshot's readings are multiplied by to be in base units.
const (
	percent = 0.01
	mib     = 1 << 20
)

// metricsHandler asks the watcher anew at each scrape, so no series outlives its cause.
func metricsHandler(w Watcher) http.HandlerFunc {
	return func(out http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), watcherTimeout)
		defer cancel()
		o, err := w.Overview(ctx)
		if err != nil {
			http.Error(out, "the watcher does not answer", http.StatusInternalServerError)
			return
		}
		m := metrics{list: new([]metric)}
		m.health(o)
		m.work(o)
		if o.Fresh {
			m.host(o.Snapshot)
			m.users(o.Snapshot)
		}
		out.Header().Set("Content-Type", metricsType)
		_, _ = out.Write(formatMetrics(*m.list)) // the scraper may have left
	}
}

// metrics adds series that have the same labels to a list.
type metrics struct {
	list   *[]metric
	labels []label
}

func (m metrics) with(name, value string) metrics {
	m.labels = append(slices.Clip(m.labels), label{name, text.Line(value)})
	slices.SortFunc(m.labels, label.compare)
	return m
}

func (m metrics) add(kind, name, help string, value float64) {
	*m.list = append(*m.list, metric{"gpuwatch_" + name, kind, help, m.labels, value})
}

func (m metrics) gauge(name, help string, value float64) { m.add("gauge", name, help, value) }

func (m metrics) counter(name, help string, value int64) {
	m.add("counter", name, help, float64(value))
}

func (m metrics) flag(name, help string, set bool) {
	if set {
		m.gauge(name, help, 1)
	} else {
		m.gauge(name, help, 0)
	}
}

// reading adds nothing for one that is unknown.
func (m metrics) reading(name, help string, r sampler.Reading, unit float64) {
	if value, ok := r.Get(); ok {
		m.gauge(name, help, value/(1/unit)) // 57*0.01 is not 0.57, but 57/100 is
	}
}

func (m metrics) health(o model.Overview) {
	m.flag("sampler_up", "Whether the latest sample tells of the present.", o.Fresh)
	m.flag("store_up", "Whether the state can be saved.", o.StoreError == "")
	for use, up := range o.Guards {
		m.with("use", use).flag("redis_up", "Whether the Redis of this config key works.", up)
	}
	m.counter("samples_total", "Samples taken.", o.Samples)
	m.counter("sample_failures_total", "Samples that failed.", o.SampleFailures)
	if o.Snapshot != nil {
		m.gauge("last_sample_duration_seconds", "How long the latest sample took.", o.SampleTook.Seconds())
		m.gauge("last_sample_timestamp_seconds", "When the GPUs were last read.", float64(o.Snapshot.Time.UnixMilli())/1000)
	}
}

func (m metrics) work(o model.Overview) {
	for _, state := range model.States() {
		m.with("state", string(state)).gauge("jobs", "Jobs that are kept, by state.", float64(o.Jobs[state]))
	}
	for _, status := range o.Rules {
		const help = "Subjects of the rule, by state."
		rule := m.with("rule", status.Name)
		rule.flag("rule_firing", "Whether the rule fires.", status.State == "firing")
		rule.with("state", "firing").gauge("rule_subjects", help, float64(status.Firing))
		rule.with("state", "pending").gauge("rule_subjects", help, float64(status.Pending))
	}
	for name, d := range o.Deliveries {
		const help = "Messages that were delivered, or given up on."
		notifier := m.with("notifier", name)
		notifier.gauge("deliveries_waiting", "Messages that are yet to be delivered.", float64(d.Waiting))
		notifier.with("result", "delivered").counter("deliveries_total", help, int64(d.Delivered))
		notifier.with("result", "failed").counter("deliveries_total", help, int64(d.Failed))
	}
}

func (m metrics) host(s *sampler.Snapshot) {
	m.with("host", s.Host).with("driver", string(s.Driver)).with("simulated", strconv.FormatBool(s.Simulated)).
		gauge("host_info", "Always 1; the labels describe the host.", 1)
	m.reading("host_cpu_ratio", "Share of the CPUs' time in use.", s.CPU, percent)
	m.reading("host_ram_ratio", "Share of the RAM in use.", s.RAM, percent)
	for i := range s.GPUs {
		m.with("gpu", strconv.Itoa(s.GPUs[i].Index)).with("uuid", s.GPUs[i].UUID).gpu(s, i)
	}
}

func (m metrics) gpu(s *sampler.Snapshot, position int) {
	gpu := &s.GPUs[position]
	m.with("name", gpu.Name).gauge("gpu_info", "Always 1; the labels describe the GPU.", 1)
	m.reading("gpu_utilization_ratio", "Share of the time in which a kernel ran.", gpu.Util, percent)
	m.reading("gpu_memory_used_bytes", "Memory in use, without the driver's reserve.", gpu.MemoryUsed, mib)
	m.reading("gpu_memory_free_bytes", "Memory that is free.", gpu.MemoryFree, mib)
	m.reading("gpu_memory_total_bytes", "Memory that is installed.", gpu.MemoryTotal, mib)
	m.reading("gpu_temperature_celsius", "Temperature of the chip.", gpu.Temp, 1)
	m.reading("gpu_power_watts", "Power drawn.", gpu.Power, 1)
	m.reading("gpu_power_limit_watts", "The limit on the power drawn.", gpu.PowerLimit, 1)
	m.reading("gpu_fan_ratio", "Fan speed, as a share of the highest.", gpu.Fan, percent)
	m.flag("gpu_healthy", "Whether the GPU can be read and has no fault.", gpu.Error == "" && gpu.Fault == "")
	m.flag("gpu_drained", "Whether the GPU is drained.", gpu.Drained != "")
	m.flag("gpu_leased", "Whether a lease holds the GPU.", s.Leased(gpu.Index))
	if value := idle().Match(s, position); value != rules.Unknown {
		m.flag("gpu_idle", "Whether the GPU is idle, as rules mean it.", value == rules.True)
	}
	if gpu.Processes != nil {
		m.gauge("gpu_processes", "Processes on the GPU.", float64(len(gpu.Processes)))
	}
}

func (m metrics) users(s *sampler.Snapshot) {
	gpus, memory := map[string][]int{}, map[string]float64{}
	for _, lease := range s.Leases {
		gpus[userName(lease.User)] = append(gpus[userName(lease.User)], lease.GPUs...)
	}
	for i := range s.GPUs {
		for _, p := range s.GPUs[i].Processes {
			user := userName(p.User)
			if p.Occupies() {
				gpus[user] = append(gpus[user], s.GPUs[i].Index)
			}
			if used, ok := p.Memory.Get(); ok {
				memory[user] += used
			}
		}
	}
	for user, held := range gpus {
		slices.Sort(held)
		m.with("user", user).gauge("user_gpus", "GPUs on which the user has a lease or computes.", float64(len(slices.Compact(held))))
	}
	for user, used := range memory {
		m.with("user", user).gauge("user_memory_bytes", "GPU memory that the user's processes hold.", used*mib)
	}
}
