package syntax

// Options are the settings of a Jinja environment that bear on reading a template. The zero value is Jinja's default.
type Options struct {
	BlockStart, BlockEnd       string // {% %}
	VariableStart, VariableEnd string // {{ }}
	CommentStart, CommentEnd   string // {# #}
	LineStatementPrefix        string
	LineCommentPrefix          string
	NewlineSequence            string // "\n", "\r\n" or "\r"
	TrimBlocks                 bool
	LstripBlocks               bool
	KeepTrailingNewline        bool
}

// A Tag is a statement that the host adds to the language.
type Tag struct {
	Kind   TagKind
	Filter string // for ImportTag and CaptureTag
	End    string // the closing tag, for CaptureTag and LabelTag
}

// A TagKind is the form of a host's statement.
type TagKind int

const (
	// ImportTag is {% tag "file" as name [with context] %}. It imports the file, and gives name what the filter makes
	// of the module, whose str is its text.
	ImportTag TagKind = iota
	// CaptureTag is {% tag as name %}...{% end %}. It gives name what the filter makes of the body's text.
	CaptureTag
	// LabelTag is {% tag as expression %}...{% end %}. It evaluates the expression and runs the body in place.
	LabelTag
)
