package server

import (
	"context"
	"errors"
	"net/http"
)

// errWithdrawn ends a request whose token has been removed or narrowed since the request began.
var errWithdrawn = errors.New("the token has changed")

// checkInForce is for a request that may have taken long to arrive.
func checkInForce(ctx context.Context) error {
	if c, ok := ctx.Value(credentialKey{}).(credential); ok && c.inForce.Err() != nil {
		return errWithdrawn
	}
	return nil
}

// whileInForce ends a request that waits or streams as soon as its token is withdrawn.
// Commands are left to finish, since their callers could not tell whether they were written.
func whileInForce(serve handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		if c, ok := ctx.Value(credentialKey{}).(credential); ok {
			defer context.AfterFunc(c.inForce, cancel)()
		}
		err := serve(w, r.WithContext(ctx))
		if err != nil && checkInForce(ctx) != nil {
			return errWithdrawn
		}
		return err
	}
}

// refuseWithdrawn gives the answer that a new request would get, or asks for one if the token is still valid.
func (s *Server) refuseWithdrawn(w http.ResponseWriter, r *http.Request) error {
	if _, valid := s.settings.Load().guard.credentials.identify(r); valid {
		return unavailable("what the token may do has changed meanwhile; send the request again")
	}
	return refuseToken(w)
}
