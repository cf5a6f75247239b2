//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"strait/internal/lab"
)

// The test runs itself again in a network namespace that has only a few ports.
func TestEdgeSourceAddressesMultiplyPorts(t *testing.T) {
	t.Parallel()
	const ports, inside = 20, "STRAIT_TEST_FEW_PORTS"
	if os.Getenv(inside) == "" {
		script := fmt.Sprintf(`%s link set lo up && echo 50000 %d >/proc/sys/net/ipv4/ip_local_port_range && exec "$@"`,
			lab.Program(t, "ip", "iproute2"), 50000+ports-1)
		cmd := exec.Command(lab.Program(t, "unshare", "util-linux"), "--map-root-user", "--net", "sh", "-c", script, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), inside+"=1")
		if result := lab.Run(t, cmd); result.Code != 0 {
			t.Fatal(result.Stdout, result.Stderr)
		}
		return
	}

	// Every other socket is given its port, so that the range is the edge's alone.
	var config string
	for _, route := range []int{1, 2} {
		backend, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:200%d", route))
		edgeCheck(t, err)
		edgeAccept(t, backend, edgeSay("here"))
		config += fmt.Sprintf("[[route]]\nlisten = ['127.0.0.1:300%d']\nbackends = [%q]\nsource_addresses = ['127.0.0.2', '127.0.0.3']\n", route, backend.Addr())
	}
	edge, _ := edgeServe(t, config)
	clientPort := 10000
	for _, route := range []int{1, 2} {
		streams := 0
		for ; ; streams++ {
			clientPort++
			conn, err := (&net.Dialer{LocalAddr: &net.TCPAddr{Port: clientPort}}).Dial("tcp", fmt.Sprintf("127.0.0.1:300%d", route))
			edgeCheck(t, err)
			t.Cleanup(func() { _ = conn.Close() })
			edgeCheck(t, conn.SetDeadline(time.Now().Add(lab.Timeout)))
			if edgeAsk(conn, "") != "here" {
				break
			}
		}
		if streams != 2*ports {
			t.Errorf("backend %d took %d streams from two addresses of %d ports each", route, streams, ports)
		}
	}
	edge.WaitFor("no_source_port")
}
