// Splits an expression into tokens.
#pragma once

#include "base/diagnostics.h"
#include "base/scalar.h"

typedef enum TokenKind {
    TOKEN_END,
    TOKEN_NUMBER,
    TOKEN_NAME,
    TOKEN_STRING,
    TOKEN_SYMBOL,
    TOKEN_INVALID, // already reported
} TokenKind;

typedef struct Token {
    TokenKind kind;
    Span span;
    const char *text; // a string's is without its quotes
    Scalar number;
} Token;

typedef struct Lexer {
    Diagnostics *diagnostics;
    const char *text;
    const int *offsets; // in the source, for each byte of `text` and its end
    size_t position;
    bool after_operand;
} Lexer;

Token lexer_next(Lexer *lexer);

// The length of the name that starts `text`; 0 if there is none.
size_t lexer_name_length(const char *text);
