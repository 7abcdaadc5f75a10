# Aligns paired reads lane by lane, merges each sample's lanes and calls its variants.
name: reads

params:
  min_quality: 30

inputs:
  reference: data/reference.fa
  lanes: {rows: samples.csv, key: [sample, lane], files: [r1, r2]}

steps:
  index:
    with: {fasta: reference}
    run: |
      mkdir index
      cp "$fasta" index/genome.fa
      bwa index index/genome.fa
      samtools faidx index/genome.fa
    out: index/

  align:
    each:
      r1: lanes.r1
      r2: {in: lanes.r2, optional: true}    # an empty cell means single reads
    with: {index: index}
    cpus: 2
    run: |
      bwa mem -t "$cpus" -R "@RG\tID:$meta_sample.$meta_lane\tSM:$meta_sample" \
        "$index/genome.fa" "$r1" ${r2:+"$r2"} | samtools sort -o lane.bam
    out: lane.bam

  merge:
    group: {bams: align}
    by: sample
    run: |
      samtools merge -b "$bams.list" sample.bam
      samtools index sample.bam
    out: {bam: sample.bam, bai: sample.bam.bai}

  call:
    each:                                   # `as` puts the index beside its file
      bam: {in: merge.bam, as: sample.bam}
      bai: {in: merge.bai, as: sample.bam.bai}
    with: {index: index}
    run: |
      bcftools mpileup -f "$index/genome.fa" "$bam" | bcftools call -mv |
        bcftools view -i "QUAL >= $min_quality" -o calls.vcf
    out: calls.vcf

  flagstat:
    each: {bam: merge.bam}
    run: samtools flagstat -O json "$bam"
    ext: .json

  summary:
    each: {flagstat: flagstat, vcf: call}
    python: summary.py:summary

  variants:
    each: {vcf: call}
    run: |
      echo chromosome,position,ref,alt,genotype > variants.csv
      bcftools query -f '%CHROM,%POS,%REF,%ALT,[%GT]\n' "$vcf" >> variants.csv
    out: {rows: variants.csv}

outputs:
  "{key}/reads.bam": merge.bam
  "{key}/reads.bam.bai": merge.bai
  "{key}/calls.vcf": call
  summary.csv: summary
  variants.csv: variants
