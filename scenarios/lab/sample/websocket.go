package main

import (
	"context"
	"net/http"

	"github.com/coder/websocket"
)

// echo returns a WebSocket's messages, and sends a close frame when the server shuts down.
func (s *server) echo(w http.ResponseWriter, r *http.Request) {
	s.sockets.Add(1)
	defer s.sockets.Done()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer func() { _ = socket.CloseNow() }()
	defer context.AfterFunc(s.shutdown, func() { _ = socket.Close(websocket.StatusGoingAway, "") })()
	for {
		kind, message, err := socket.Read(context.Background())
		if err != nil {
			return
		}
		_ = socket.Write(context.Background(), kind, message) // the next read fails too
	}
}
