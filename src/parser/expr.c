#include "parser/expr.h"

#include "base/numbers.h"
#include "parser/lexer.h"
#include "parser/typos.h"

#include <math.h>
#include <string.h>
#include <strings.h>

typedef struct Parser {
    Diagnostics *diagnostics;
    Lexer lexer;
    Token token;
    Span previous; // of the token before
    int nesting, tokens;
    bool failed; // once set, nothing more is reported and every loop ends
    bool is_past_limit;
} Parser;

enum { COMPARISON = 1, BITWISE_OR, BITWISE_AND, ADDITIVE, MULTIPLICATIVE };

static const struct {
    const char *symbol;
    int precedence;
} binary_operators[] = {
    {"<", COMPARISON},      {"<=", COMPARISON},    {">", COMPARISON},     {">=", COMPARISON},
    {"==", COMPARISON},     {"!=", COMPARISON},    {"|", BITWISE_OR},     {"&", BITWISE_AND},
    {"+", ADDITIVE},        {"-", ADDITIVE},       {"*", MULTIPLICATIVE}, {"/", MULTIPLICATIVE},
    {"//", MULTIPLICATIVE}, {"%", MULTIPLICATIVE}, {"@", MULTIPLICATIVE},
};

static const struct {
    const char *name;
    Scalar value;
} literals[] = {
    {"true", {DTYPE_BOOL, {.integer = 1}}},  {"false", {DTYPE_BOOL, {.integer = 0}}},
    {"pi", {DTYPE_FLOAT64, {.real = M_PI}}}, {"inf", {DTYPE_FLOAT64, {.real = INFINITY}}},
    {"nan", {DTYPE_FLOAT64, {.real = NAN}}},
};

static const char *const logic_words[] = {"and", "or", "not", NULL};
static const char *const keywords[] = {"if", "else", "and", "or", "not", "None", NULL};

// Nearly all that the parser compares differs in its first byte, and then needs no call.
static bool is_same(const char *text, const char *other) {
    return *text == *other && strcmp(text, other) == 0;
}

// As in a param, the case of a bool does not count.
static const Scalar *find_literal(const char *name) {
    for (size_t i = 0; i < COUNT_OF(literals); i++)
        if (literals[i].value.dtype == DTYPE_BOOL ? strcasecmp(literals[i].name, name) == 0
                                                  : is_same(literals[i].name, name))
            return &literals[i].value;
    return NULL;
}

static int precedence_of(const char *symbol) {
    for (size_t i = 0; i < COUNT_OF(binary_operators); i++)
        if (is_same(binary_operators[i].symbol, symbol))
            return binary_operators[i].precedence;
    return 0;
}

static void fail(Parser *parser, Span span, const char *message, const char *hint) {
    if (parser->failed)
        return;
    parser->failed = true;
    diagnostics_error(parser->diagnostics, span, "%s", message);
    diagnostics_hint_if(parser->diagnostics, hint);
}

static void fail_at_limit(Parser *parser, Span span, const char *verb, int limit,
                          const char *unit) {
    if (parser->failed)
        return;
    parser->is_past_limit = true;
    fail(parser, span,
         arena_format(parser->diagnostics->arena, "this expression %s more than %d %s, the limit",
                      verb, limit, unit),
         "split it into steps");
}

static void advance(Parser *parser) {
    parser->previous = parser->token.span;
    if (parser->tokens++ > EXPR_MAX_TOKENS)
        fail_at_limit(parser, parser->previous, "has", EXPR_MAX_TOKENS, "words and signs");
    if (!parser->failed)
        parser->token = lexer_next(&parser->lexer);
    parser->failed |= parser->token.kind == TOKEN_INVALID;
}

// Whether the next token is this symbol or keyword.
static bool at(const Parser *parser, const char *text) {
    return !parser->failed && parser->token.kind != TOKEN_STRING &&
           is_same(parser->token.text, text);
}

static bool accept(Parser *parser, const char *text) {
    bool found = at(parser, text);
    if (found)
        advance(parser);
    return found;
}

static void fail_expecting(Parser *parser, const char *wanted) {
    if (parser->failed)
        return;
    Arena *arena = parser->diagnostics->arena;
    const Token *token = &parser->token;
    const char *hint = NULL;
    if (word_index(logic_words, token->text) >= 0)
        hint = "conditions are joined with &, | and ~, as in (a > 0) & ~(b > 0)";
    else if (at(parser, ":"))
        hint = "a slice goes in square brackets, from 0, as in A[:, 0]; arange(n) counts";
    else if (at(parser, "="))
        hint = "write == to compare";
    else if (at(parser, ",") && parser->lexer.text[parser->lexer.position] >= '0' &&
             parser->lexer.text[parser->lexer.position] <= '9')
        hint = "if this is a decimal comma, write a point";
    fail(parser, token->span,
         token->kind == TOKEN_END
             ? arena_format(arena, "expected %s, but the expression ends here", wanted)
             : arena_format(arena, "expected %s, found '%s'", wanted, token->text),
         hint);
}

static void expect(Parser *parser, const char *symbol) {
    if (!accept(parser, symbol))
        fail_expecting(parser, arena_format(parser->diagnostics->arena, "'%s'", symbol));
}

// A node for the current token, which the caller consumes.
static Expr *start_node(Parser *parser, ExprKind kind) {
    return ARENA_MAKE(parser->diagnostics->arena, Expr, .kind = kind, .span = parser->token.span,
                      .focus = parser->token.span, .text = parser->token.text,
                      .number = parser->token.number);
}

static Expr *take_node(Parser *parser, ExprKind kind) {
    Expr *expr = start_node(parser, kind);
    advance(parser);
    return expr;
}

static Expr *adopt(Parser *parser, Expr *parent, const Expr *child) {
    LIST_PUSH(parser->diagnostics->arena, parent->children, child);
    parent->depth = (int)larger(parent->depth, child->depth + 1);
    parent->span = child->span.offset < parent->span.offset ? span_join(child->span, parent->span)
                                                            : span_join(parent->span, child->span);
    if (parent->depth > EXPR_MAX_DEPTH)
        fail_at_limit(parser, parent->focus, "chains", EXPR_MAX_DEPTH, "operations");
    return parent;
}

static bool descend(Parser *parser) {
    if (++parser->nesting > EXPR_MAX_NESTING)
        fail_at_limit(parser, parser->token.span, "is nested", EXPR_MAX_NESTING, "deep");
    return !parser->failed;
}

static Expr *parse_expression(Parser *parser);

// Items separated by commas, up to and with the closing bracket.
static Expr *parse_items(Parser *parser, Expr *parent, Expr *(*parse_item)(Parser *),
                         const char *closing) {
    while (!parser->failed && !at(parser, closing)) {
        adopt(parser, parent, parse_item(parser));
        if (!accept(parser, ","))
            break;
    }
    expect(parser, closing);
    parent->span = span_join(parent->span, parser->previous);
    return parent;
}

static Expr *parse_argument(Parser *parser) {
    Expr *expr = parse_expression(parser);
    // nan_to_num has an option that is spelt as a literal.
    bool is_word =
        expr->kind == EXPR_NAME || (expr->kind == EXPR_NUMBER && is_same(expr->text, "nan"));
    if (!is_word || !accept(parser, "="))
        return expr;
    expr->kind = EXPR_KEYWORD;
    return adopt(parser, expr, parse_expression(parser));
}

static Expr *parse_slice_bound(Parser *parser) {
    bool left_out = at(parser, ":") || at(parser, ",") || at(parser, "]");
    return left_out ? start_node(parser, EXPR_NONE) : parse_expression(parser);
}

static Expr *parse_subscript(Parser *parser) {
    Expr *first = at(parser, ":") ? start_node(parser, EXPR_NONE) : parse_expression(parser);
    if (!at(parser, ":"))
        return first;
    Expr *slice = adopt(parser, take_node(parser, EXPR_SLICE), first);
    adopt(parser, slice, parse_slice_bound(parser));
    return adopt(parser, slice,
                 accept(parser, ":") ? parse_slice_bound(parser) : start_node(parser, EXPR_NONE));
}

static Expr *parse_brackets(Parser *parser) {
    Expr *tuple = take_node(parser, EXPR_TUPLE);
    if (at(parser, ")"))
        return parse_items(parser, tuple, parse_expression, ")");
    Expr *first = parse_expression(parser);
    if (accept(parser, ","))
        return parse_items(parser, adopt(parser, tuple, first), parse_expression, ")");
    expect(parser, ")");
    first->bracketed = true;
    first->span = span_join(tuple->span, parser->previous);
    return first;
}

static Expr *parse_primary(Parser *parser) {
    TokenKind kind = parser->failed ? TOKEN_INVALID : parser->token.kind;
    if (kind == TOKEN_NUMBER || kind == TOKEN_STRING)
        return take_node(parser, kind == TOKEN_NUMBER ? EXPR_NUMBER : EXPR_STRING);
    if (at(parser, "("))
        return parse_brackets(parser);
    if (at(parser, "["))
        return parse_items(parser, take_node(parser, EXPR_TUPLE), parse_expression, "]");
    if (at(parser, "None") || at(parser, "..."))
        return take_node(parser, at(parser, "None") ? EXPR_NONE : EXPR_ELLIPSIS);
    if (kind != TOKEN_NAME || word_index(keywords, parser->token.text) >= 0) {
        fail_expecting(parser, "a value");
        return start_node(parser, EXPR_NONE);
    }
    const Scalar *literal = find_literal(parser->token.text);
    Expr *expr = take_node(parser, literal ? EXPR_NUMBER : EXPR_NAME);
    if (literal) {
        expr->number = *literal;
    } else if (accept(parser, "(")) {
        expr->kind = EXPR_CALL;
        parse_items(parser, expr, parse_argument, ")");
    }
    return expr;
}

static Expr *parse_postfix(Parser *parser) {
    Expr *expr = parse_primary(parser);
    for (;;) {
        if (at(parser, "[")) {
            expr = adopt(parser, take_node(parser, EXPR_INDEX), expr);
            if (at(parser, "]"))
                fail_expecting(parser, "an index");
            parse_items(parser, expr, parse_subscript, "]");
        } else if (accept(parser, ".")) {
            if (parser->token.kind != TOKEN_NAME)
                fail_expecting(parser, "a name after '.'");
            expr = adopt(parser, take_node(parser, EXPR_ATTRIBUTE), expr);
            if (accept(parser, "(")) {
                expr->kind = EXPR_METHOD;
                parse_items(parser, expr, parse_argument, ")");
            }
        } else {
            return expr;
        }
    }
}

static Expr *parse_unary(Parser *parser) {
    Expr *expr = NULL;
    if (!descend(parser)) {
        expr = start_node(parser, EXPR_NONE);
    } else if (at(parser, "-") || at(parser, "+") || at(parser, "~")) {
        expr = take_node(parser, EXPR_OPERATOR);
        adopt(parser, expr, parse_unary(parser));
    } else {
        expr = parse_postfix(parser);
        if (at(parser, "**")) {
            expr = adopt(parser, take_node(parser, EXPR_OPERATOR), expr);
            adopt(parser, expr, parse_unary(parser));
        }
    }
    parser->nesting--;
    return expr;
}

static int precedence_of_node(const Expr *expr) {
    return expr->kind == EXPR_OPERATOR && expr->children.count == 2 ? precedence_of(expr->text) : 0;
}

bool expr_is_comparison(const Expr *expr) {
    return precedence_of_node(expr) == COMPARISON;
}

// `a < b < c` and `a < b & c` mean one thing to Python and another to most who type them.
static void refuse_ambiguous_comparison(Parser *parser, const Expr *comparison) {
    LIST_EACH(side, comparison->children) {
        int precedence = (*side)->bracketed ? 0 : precedence_of_node(*side);
        if (precedence >= COMPARISON && precedence <= BITWISE_AND)
            fail(parser, (*side)->focus,
                 arena_format(parser->diagnostics->arena, "'%s' beside '%s' needs brackets",
                              (*side)->text, comparison->text),
                 "put each comparison in brackets, as in (0 < x) & (x < 1)");
    }
}

static Expr *parse_binary(Parser *parser, int lowest) {
    Expr *left = parse_unary(parser);
    while (!parser->failed && parser->token.kind == TOKEN_SYMBOL &&
           precedence_of(parser->token.text) >= lowest) {
        left = adopt(parser, take_node(parser, EXPR_OPERATOR), left);
        adopt(parser, left, parse_binary(parser, precedence_of(left->text) + 1));
        if (expr_is_comparison(left))
            refuse_ambiguous_comparison(parser, left);
    }
    return left;
}

static Expr *parse_expression(Parser *parser) {
    Expr *expr = parse_binary(parser, COMPARISON);
    if (!at(parser, "if"))
        return expr;
    expr = adopt(parser, take_node(parser, EXPR_CONDITIONAL), expr);
    adopt(parser, expr, parse_binary(parser, COMPARISON));
    expect(parser, "else");
    if (descend(parser))
        adopt(parser, expr, parse_expression(parser));
    parser->nesting--;
    return expr;
}

static Parser start_parser(Diagnostics *diagnostics, const YamlNode *scalar) {
    Parser parser = {.diagnostics = diagnostics,
                     .lexer = {.diagnostics = diagnostics,
                               .text = scalar->text,
                               .offsets = yaml_scalar_offsets(diagnostics, scalar)}};
    advance(&parser);
    return parser;
}

bool expr_is_past_limit(Arena *scratch, const Source *source, const YamlNode *scalar) {
    Diagnostics discarded = {scratch, source};
    Parser parser = start_parser(&discarded, scalar);
    parse_expression(&parser);
    return parser.is_past_limit;
}

const Expr *expr_parse(Diagnostics *diagnostics, const YamlNode *scalar) {
    Parser parser = start_parser(diagnostics, scalar);
    const Expr *expr = parse_expression(&parser);
    if (parser.token.kind != TOKEN_END)
        fail_expecting(&parser, "an operator");
    if (parser.failed && parser.token.kind == TOKEN_END && scalar->in_flow && scalar->plain)
        diagnostics_hint(diagnostics, "inside [ ] or { } YAML splits at commas; put the whole "
                                      "expression in quotes");
    return parser.failed ? NULL : expr;
}

bool expr_is_reserved(const char *text) {
    return find_literal(text) || word_index(keywords, text) >= 0;
}

bool expr_check_name(Diagnostics *diagnostics, const char *text, Span span) {
    if (*text == '\0' || lexer_name_length(text) != strlen(text)) {
        diagnostics_error(diagnostics, span, "'%s' is not a valid name", text);
        if (!diagnostics_hint_if(diagnostics, typos_hint(diagnostics->arena, text)))
            diagnostics_hint(
                diagnostics, "%s",
                strchr(text, ':')
                    ? "YAML needs a space after the ':' of a key"
                    : "a name is ASCII letters, digits and '_', and starts with no digit");
        return false;
    }
    if (expr_is_reserved(text)) {
        diagnostics_error(diagnostics, span, "'%s' has a meaning of its own in expressions", text);
        return diagnostics_fail_with_hint(diagnostics, "choose another name");
    }
    return true;
}
