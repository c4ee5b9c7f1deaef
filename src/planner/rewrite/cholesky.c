#include "planner/rewrite/rewriter.h"
void rewrite_cholesky(Rewriter *rewriter) {
    (void)rewriter;
}
