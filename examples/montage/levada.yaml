# A mosaic of the sky from overlapping FITS images, with the programs of Montage.
name: montage

inputs:
  tiles: tiles/*.fits
  header: region.hdr

steps:
  # Montage keeps each pixel's weight in NAME_area.fits, and looks for it beside NAME.fits.
  project:
    each: {tile: tiles}
    with: {header: header}
    run: |
      mProjectPP "$tile" image.fits "$header"
      mGetHdr image.fits image.hdr
    out: {image: image.fits, area: image_area.fits, header: image.hdr}

  # The headers are enough to tell which tiles overlap. Each row of pairs.tsv becomes a document.
  overlaps:
    all: {headers: project.header}
    run: find-overlaps "$headers" "$headers.list"
    out:
      images: images.tbl
      names: names.txt
      pairs: {rows: pairs.tsv, key: [plus, minus]}

  # Outlines that only touch may share no pixel. Such a pair writes no file and is left out.
  fit:
    each: {pair: overlaps.pairs}
    with: {header: header}
    lookup:
      plus: {in: project.image, key: plus, as: plus.fits}
      plus_area: {in: project.area, key: plus, as: plus_area.fits}
      minus: {in: project.image, key: minus, as: minus.fits}
      minus_area: {in: project.area, key: minus, as: minus_area.fits}
    run: fit-difference "$meta_plus" "$meta_minus" "$header"
    out: {file: fit.tsv, optional: true}

  # One plane for each tile, chosen so that the differences between neighbours vanish.
  backgrounds:
    all: {fits: fit}
    with: {images: overlaps.images, names: overlaps.names}
    run: solve-backgrounds "$images" "$names" "$fits.list"
    out: {rows: planes.tsv, key: [tile]}

  # Taking a plane away changes no weight, so the areas are neither read nor written (-n).
  correct:
    each: {image: project.image, plane: backgrounds}
    run: mBackground -n "$image" corrected.fits "$meta_a" "$meta_b" "$meta_c"
    out: corrected.fits

  mosaic:
    all:
      corrected: {in: correct, as: "tiles/{key}.fits"}
      areas: {in: project.area, as: "tiles/{key}_area.fits"}
    with: {images: overlaps.images, header: header}
    run: mAdd -e -p tiles "$images" "$header" mosaic.fits
    out: mosaic.fits

  picture:
    with: {mosaic: mosaic}
    run: |
      mShrink "$mosaic" small.fits 4
      mViewer -ct 1 -gray small.fits -1s max gaussian-log -out mosaic.png
    out: mosaic.png

outputs:
  mosaic: mosaic
  mosaic.png: picture
