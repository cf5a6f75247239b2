package gateway

import "context"

// selfPing is not Salt's. "minion join --start" sends it with the stock minion's key. Without a jid in the load, the answer
// is the jid of a new ping, or "" if the minion is not subscribed. With one, it is whether that ping has been answered.
const selfPing = "strait_ping"

func pingSelf(ctx context.Context, r *request) (any, error) {
	if jid := r.load.Text("jid"); jid != "" {
		return r.conn.gateway.ops.PingAnswered(ctx, r.tenant, r.minion, jid)
	}
	return r.conn.gateway.ops.PingSelf(ctx, r.tenant, r.minion, r.size)
}
