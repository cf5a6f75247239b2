// Package grains finds the facts about this machine that Salt calls core
// grains, under Salt's names.
//
//	family := grains.Core().Text("os_family")
//
// It runs no programs, so hardware, disk and virtualisation grains are left out.
// A fact that cannot be read is absent.
package grains

import (
	"cmp"
	"context"
	"net"
	"net/netip"
	"os"
	"os/user"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/host"
	"github.com/shirou/gopsutil/v4/mem"

	"strait/internal/daemon"
	"strait/internal/value"
)

// lookupLimit keeps a machine without DNS from starting slowly.
const lookupLimit = 2 * time.Second

// Core returns a new map of the core grains.
func Core() *value.Map {
	g := value.MapOf("saltversion", "strait-"+daemon.Version())
	system(g)
	hardware(g)
	names(g)
	addresses(g)
	process(g)
	return g
}

// FQDN returns the machine's full name, or its host name if it has no other.
func FQDN() string { return fqdn() }

var fqdn = sync.OnceValue(func() string {
	name, _ := os.Hostname()
	if strings.Contains(name, ".") {
		return name
	}
	ctx, cancel := context.WithTimeout(context.Background(), lookupLimit)
	defer cancel()
	full, _ := net.DefaultResolver.LookupCNAME(ctx, name)
	if full = strings.TrimSuffix(full, "."); strings.HasPrefix(strings.ToLower(full), strings.ToLower(name)+".") {
		return full
	}
	return name
})

func names(g *value.Map) {
	name, _ := os.Hostname()
	short, domain, _ := strings.Cut(FQDN(), ".")
	g.Set("nodename", name)
	g.Set("localhost", name)
	g.Set("host", short)
	g.Set("domain", domain)
	g.Set("fqdn", FQDN())
	if id, err := os.ReadFile("/etc/machine-id"); err == nil {
		g.Set("machine_id", strings.TrimSpace(string(id)))
	}
}

func hardware(g *value.Map) {
	g.Set("num_cpus", int64(runtime.NumCPU()))
	if arch, err := host.KernelArch(); err == nil {
		g.Set("cpuarch", arch)
	}
	if memory, err := mem.VirtualMemory(); err == nil {
		g.Set("mem_total", int64(memory.Total>>20))
	}
	if swap, err := mem.SwapMemory(); err == nil {
		g.Set("swap_total", int64(swap.Total>>20))
	}
}

func addresses(g *value.Map) {
	var all []netip.Addr
	both, four, six, hardware := &value.Map{}, &value.Map{}, &value.Map{}, &value.Map{}
	interfaces, _ := net.Interfaces()
	for _, iface := range interfaces {
		var ips []netip.Addr
		addrs, _ := iface.Addrs()
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				ips = append(ips, prefix.Addr())
			}
		}
		all = append(all, ips...)
		both.Set(iface.Name, texts(ips, netip.Addr.IsValid))
		four.Set(iface.Name, texts(ips, netip.Addr.Is4))
		six.Set(iface.Name, texts(ips, netip.Addr.Is6))
		hardware.Set(iface.Name, cmp.Or(iface.HardwareAddr.String(), "00:00:00:00:00:00"))
	}
	slices.SortFunc(all, netip.Addr.Compare)
	all = slices.Compact(all)
	g.Set("ipv4", texts(all, netip.Addr.Is4))
	g.Set("ipv6", texts(all, netip.Addr.Is6))
	g.Set("ip_interfaces", both)
	g.Set("ip4_interfaces", four)
	g.Set("ip6_interfaces", six)
	g.Set("hwaddr_interfaces", hardware)
}

func texts(ips []netip.Addr, keep func(netip.Addr) bool) []any {
	list := []any{}
	for _, ip := range ips {
		if keep(ip) {
			list = append(list, ip.String())
		}
	}
	return list
}

func process(g *value.Map) {
	g.Set("pid", int64(os.Getpid()))
	g.Set("path", os.Getenv("PATH"))
	if who, err := user.Current(); err == nil {
		g.Set("username", who.Username)
		if group, err := user.LookupGroupId(who.Gid); err == nil {
			g.Set("groupname", group.Name)
		}
	}
	if runtime.GOOS == "windows" {
		g.Set("shell", os.Getenv("ComSpec"))
		return
	}
	g.Set("shell", cmp.Or(os.Getenv("SHELL"), "/bin/sh"))
	g.Set("uid", int64(os.Geteuid()))
	g.Set("gid", int64(os.Getegid()))
}
