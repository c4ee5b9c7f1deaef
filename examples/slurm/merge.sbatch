#!/bin/bash
# Joins the parts that array.sbatch wrote, or says which are missing. It needs no GPU.
#
#   sbatch --dependency=afterany:ARRAY_ID merge.sbatch JOB.yaml RESULT.h5

#SBATCH --job-name=lapipe-merge
#SBATCH --ntasks=1
#SBATCH --mem=2G
#SBATCH --time=0:30:00

# A part in which an assertion failed ends in .h5.failed.
lapipe merge "$2" "$(basename "$1" .yaml).parts"/*.h5*
