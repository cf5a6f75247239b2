package route

import "reflect"

// A Handler serves a route, and knows the types of its body and its reply. The OpenAPI description is made from those.
type Handler struct {
	// Serve returns nil, a [Stream], an http.Handler, a *value.Map, or anything that encoding/json can write.
	Serve func(*Request) (any, error)
	// Body is nil if the route reads none.
	Body reflect.Type
	// Replies has each type that the reply may have or, if Streams is set, each of its messages. It is empty for no reply.
	Replies []reflect.Type
	Streams bool
}

// Gives returns the handler of a route that has a reply, and reads no body.
func Gives[R any](serve func(*Request) (R, error)) Handler {
	reply := reflect.TypeFor[R]()
	return Handler{
		Serve:   func(r *Request) (any, error) { return serve(r) },
		Replies: []reflect.Type{reply}, Streams: reply == reflect.TypeFor[Stream](),
	}
}

// Does returns the handler of a route that has neither a body nor a reply.
func Does(serve func(*Request) error) Handler {
	return Handler{Serve: func(r *Request) (any, error) { return nil, serve(r) }}
}

// GivesFor is [Gives] for a route with a body.
func GivesFor[B, R any](serve func(*Request, *B) (R, error)) Handler {
	h := Gives(func(r *Request) (reply R, err error) {
		body := new(B)
		if err := r.Decode(body); err != nil {
			return reply, err
		}
		return serve(r, body)
	})
	h.Body = reflect.TypeFor[B]()
	return h
}

// DoesWith is [Does] for a route with a body.
func DoesWith[B any](serve func(*Request, *B) error) Handler {
	h := GivesFor(func(r *Request, body *B) (any, error) { return nil, serve(r, body) })
	h.Replies = nil
	return h
}

// Taking describes a body that is read as a *value.Map, by a struct with the same JSON.
func (h Handler) Taking(body any) Handler {
	h.Body = reflect.TypeOf(body)
	return h
}

// Giving describes a reply that is a *value.Map, a [Stream] or of several types, by structs with the same JSON.
func (h Handler) Giving(replies ...any) Handler {
	h.Replies = nil
	for _, reply := range replies {
		h.Replies = append(h.Replies, reflect.TypeOf(reply))
	}
	return h
}
