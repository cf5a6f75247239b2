company: Globex
